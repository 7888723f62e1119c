add_library(lockbroker_core STATIC
  actor.cc admission.cc broker.cc cache_call.cc cache_commands.cc claim.cc context.cc event.cc fixed_lease.cc grant.cc hold.cc holder.cc
  inspection.cc line.cc lines.cc load.cc loader.cc observer.cc release.cc renewer.cc stream.cc token.cc
  waiter.cc watch.cc
  sticky/borrower.cc sticky/desk.cc sticky/lender.cc)
target_link_libraries(lockbroker_core PUBLIC lockbroker_insight lockbroker_store)
