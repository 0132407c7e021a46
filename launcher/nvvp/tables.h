// The tables of the files that we write, in the layout of kWrittenVersion.
#pragma once

#include "launcher/nvvp/table_writer.h"

namespace warpline::nvvp {

struct Tables {
  explicit Tables(Database& database);
  void Flush();

  TableWriter strings;
  TableWriter devices;
  TableWriter contexts;
  TableWriter streams;
  TableWriter names;
  TableWriter kernels;
  TableWriter copies;
  TableWriter peer_copies;
  TableWriter memsets;
  TableWriter runtime_calls;
  TableWriter driver_calls;
  TableWriter markers;
  TableWriter marker_data;
  TableWriter overheads;
  TableWriter migrations;
};

}  // namespace warpline::nvvp
