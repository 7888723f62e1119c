#include "server/ops/heap.h"

#ifdef LOCKBROKER_TCMALLOC
#include <gperftools/malloc_extension.h>

#include <algorithm>

namespace lockbroker::ops {
namespace {

size_t property(const char* name) {
  size_t value = 0;
  MallocExtension::instance()->GetNumericProperty(name, &value);
  return value;
}

size_t free_pages() { return property("tcmalloc.pageheap_free_bytes"); }

}  // namespace

size_t heap_in_use(size_t slack) {
  const size_t unused = free_pages() + property("tcmalloc.pageheap_unmapped_bytes") + slack;
  const size_t heap = property("generic.heap_size");
  return std::max(property("generic.current_allocated_bytes"), heap - std::min(heap, unused));
}

void trim_heap(size_t spare) {
  if (const size_t free = free_pages(); free > spare) {
    MallocExtension::instance()->ReleaseToSystem(free - spare);
  }
}

}  // namespace lockbroker::ops
#else
namespace lockbroker::ops {

size_t heap_in_use(size_t /*slack*/) { return 0; }
void trim_heap(size_t /*spare*/) {}

}  // namespace lockbroker::ops
#endif
