#pragma once

#include <cstdint>
#include <string>

namespace warpline {

// "cudaErrorIllegalAddress" for a runtime call's result, "CUDA_ERROR_ILLEGAL_ADDRESS" for a driver
// call's. An unknown code is given as a number.
std::string CudaErrorName(uint32_t code, bool runtime);

}  // namespace warpline
