#pragma once

#include <cstdint>

#include "launcher/model/source.h"
#include "launcher/viewer/contents.h"
#include "launcher/viewer/payload.h"
#include "launcher/viewer/survey.h"

namespace warpline::viewer {

// Writes every event of one process, and adds their types and sections to `contents`.
void WriteEvents(Source& source, uint32_t index, const Survey& survey, Contents& contents,
                 PackedText& out);

}  // namespace warpline::viewer
