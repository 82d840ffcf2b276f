#include "base/page_buffer.h"

#include <sys/mman.h>

#include "base/display.h"
#include "base/error.h"

namespace assay {

PageBuffer::PageBuffer(std::size_t bytes) {
  if (bytes == 0) return;
  void* memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (memory == MAP_FAILED) {
    throw InputError("The system refused {} of memory; choose a smaller model, --quant or --kv-tokens.",
                     display_bytes(bytes));
  }
  memory_ = {memory, Unmap{bytes}};
#ifdef MADV_HUGEPAGE
  madvise(memory, bytes, MADV_HUGEPAGE);
#endif
}

void PageBuffer::Unmap::operator()(void* memory) const { munmap(memory, bytes); }

}  // namespace assay
