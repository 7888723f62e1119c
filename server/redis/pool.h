#pragma once

#include <array>
#include <deque>
#include <functional>
#include <list>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "server/redis/alarm.h"
#include "server/redis/connection.h"
#include "server/redis/topology.h"

namespace lockbroker::redis {

// The connections that carry requests to one server: all of max-active but the subscriber's one.
// Own it by shared_ptr.
class Pool : public std::enable_shared_from_this<Pool> {
 public:
  using Done = std::function<void(const Response&)>;

  Pool(Loop& loop, Endpoint endpoint, const config::Pool& settings);

  // As Node::send.
  void send(Lane lane, Request request, Done done);
  // Opens one more connection, to learn where the address leads now. `done` gets no replies.
  void redial(Done done);
  void set_farewell(Request request) { farewell_ = std::move(request); }
  // Opens min-idle connections, and keeps that many from now on.
  void warm();
  // Closes every connection, failing what is on it.
  void reconnect();
  // Fails all requests. Later ones are still served, but no connection is kept for them.
  void retire();
  // Forgets all requests unanswered, for when the loop has stopped.
  void discard();

  // Why the last attempt to connect failed, while no connection is open.
  [[nodiscard]] std::string trouble() const;
  [[nodiscard]] PoolUse use() const;
  // When the latest connection that opened was begun. All that are open lead to the same server.
  [[nodiscard]] Time dialled_at() const { return dialled_at_; }

 private:
  struct Job {
    Request request;
    Done done;
    Time give_up_at;
  };
  struct Flight {
    size_t commands;
    Done done;
    Response response;
  };
  struct Queue;
  struct Link {
    std::optional<Connection> connection;
    bool open = false;
    Queue* user = nullptr;  // set while it has flights
    std::deque<Flight> flights;
    Time dialled_at;
    Time idle_since;
    std::vector<Job> redials;  // that it was opened for
  };
  struct Queue {
    std::deque<Job> jobs;
    Link* link = nullptr;
    bool had_turn = false;  // since the pool became crowded
  };

  [[nodiscard]] Link* link_for(const Queue& queue) const;
  [[nodiscard]] static bool suits(const Link& link, const Request& request);
  void launch(Queue& queue, Link& link, Request request, Done done);

  [[nodiscard]] Time give_up_time() const;
  [[nodiscard]] std::string waited_in_vain() const;
  void serve_soon();
  void serve();
  void launch_jobs(Queue& queue);
  void find_links(const std::vector<Queue*>& wanting, Time now);
  void fail_first(Queue& queue, std::string why);
  void close_surplus(Time now);

  [[nodiscard]] bool may_open(Time now) const;
  [[nodiscard]] size_t open_links() const;
  Link& open();
  void open_for_redials(Time now);
  void bid_farewell(Link& link);
  void on_opened(Link& link);
  void on_reply(Link& link, OwnedReply reply);
  void on_failed(Link& link, const std::string& why);
  void drop(Link& link, const std::string& why);
  void drop_all(const std::string& why);

  Loop& loop_;
  const Endpoint endpoint_;
  const config::Pool settings_;
  const size_t max_links_;
  size_t max_idle_;
  size_t min_links_ = 0;

  std::list<Link> links_;
  std::vector<Link*> idle_;  // the most recently used is last
  std::array<Queue, static_cast<size_t>(Lane::kScan) + 1> queues_;
  size_t jobs_ = 0;
  bool crowded_ = false;         // a lane waits for another lane's connection
  std::vector<Flight> answers_;  // that no reply brings; given at the end of serve()
  std::vector<Job> redials_;     // that wait for room
  Time dialled_at_ = Time::min();
  Request farewell_;

  Backoff backoff_;
  std::string connect_failure_;
  bool retired_ = false;
  std::shared_ptr<Pool> self_;  // while it is retired and owes answers, as its owner may let go
  bool serving_soon_ = false;
  Alarm alarm_;
};

}  // namespace lockbroker::redis
