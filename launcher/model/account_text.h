// Endings, faults, hangs and gaps in words. All text is safe for a terminal. A block is whole
// lines, or empty if there is nothing to say.
#pragma once

#include <string>

#include "launcher/model/account.h"
#include "launcher/model/process.h"

namespace warpline {

// "python (pid 4242 on node7, rank 3)"
std::string ProcessTitle(const Process& process);

// "exit", "abrupt_exit", "signal", "exec", "running" or "cut_off".
std::string EndingKeyword(const Ending& ending);
// "exited with status 0", "was killed by SIGKILL"
std::string DescribeEnding(const Ending& ending);

// The process ended cleanly and nothing is missing.
bool IsComplete(const Process& process, const Account& account);

// Block: the GPU fault, the call that first saw it, the suspects and what to try.
std::string FaultBanner(const Process& process, const Account& account);

// Block: each stream's unfinished work, and the calls that threads were blocked in.
std::string HangReport(const Process& process, const Account& account);

// Block: an unclean ending, what is missing and why, why there are no kernels, and remarks.
std::string GapReport(const Process& process, const Account& account);

}  // namespace warpline
