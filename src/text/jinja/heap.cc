#include "text/jinja/heap.h"

#include "base/display.h"
#include "text/jinja/error.h"

namespace assay::jinja {

void Heap::step(std::size_t count) {
  if (count > limits_.steps - steps_) throw Error("rendering passes the limit of {} steps", limits_.steps);
  steps_ += count;
}

Heap::Level::Level(Heap& heap) : heap_(heap) {
  heap.step();
  if (heap.depth_ == heap.limits_.depth) throw Error("nesting passes the limit of {} levels", heap.limits_.depth);
  ++heap.depth_;
}

void* Heap::do_allocate(std::size_t bytes, std::size_t alignment) {
  if (bytes > limits_.bytes - bytes_) {
    throw Error("rendering passes the limit of {} of memory", display_bytes(limits_.bytes));
  }
  bytes_ += bytes;
  return arena_.allocate(bytes, alignment);
}

}  // namespace assay::jinja
