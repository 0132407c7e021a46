#pragma once

namespace warpline::preload {

using Dlsym = void* (*)(void* handle, const char* name);

// The function that should answer this dlsym in the real one's place; null leaves it alone.
Dlsym ChooseLookup(void* handle, const char* name);

}  // namespace warpline::preload
