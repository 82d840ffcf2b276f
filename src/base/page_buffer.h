#pragma once

#include <cstddef>
#include <memory>

namespace assay {

// Zeroed memory that becomes resident only as it is touched, in huge pages where the system gives them.
class PageBuffer {
 public:
  PageBuffer() = default;

  // Throws `InputError` when the system refuses the address space.
  explicit PageBuffer(std::size_t bytes);

  template <class T = std::byte>
  T* data() const {
    return static_cast<T*>(memory_.get());
  }

 private:
  struct Unmap {
    std::size_t bytes;
    void operator()(void* memory) const;
  };
  std::unique_ptr<void, Unmap> memory_;
};

}  // namespace assay
