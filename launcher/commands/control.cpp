#include "writer/common/control.h"

#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <filesystem>
#include <map>
#include <memory>
#include <set>
#include <thread>

#include "launcher/cli/command.h"
#include "launcher/open/open_trace.h"
#include "launcher/run/snapshot.h"
#include "launcher/util/error.h"
#include "launcher/util/file_names.h"
#include "launcher/util/messages.h"
#include "launcher/util/table.h"
#include "launcher/util/text.h"
#include "writer/common/folder.h"
#include "writer/common/values.h"

namespace warpline {
namespace {

using Images = std::vector<wlt::ProcessImage>;
using Replies = std::vector<wlt::ControlReply>;

struct ControlOptions {
  std::string folder;
  std::string action;
  std::string output;
  std::string wait = "10s";
  std::string duration;
  std::string ranks;
};

Images ListImages(const std::string& folder) {
  std::error_code ignored;
  if (!std::filesystem::is_directory(folder, ignored)) {
    throw UserError(fmt::format(
        "{} is not a trace folder. Give the folder that the job records to.", ShellWord(folder)));
  }
  Images images = wlt::ListProcessImages(folder);
  if (images.empty()) {
    throw UserError(fmt::format(
        "no process has recorded to {}. If the job is starting, try again once it has used CUDA.",
        ShellWord(folder)));
  }
  return images;
}

const wlt::ControlReply* ReplyOf(const wlt::ProcessImage& image, const Replies& replies) {
  const auto found = std::ranges::find(replies, image.stem, &wlt::ControlReply::stem);
  return found == replies.end() ? nullptr : &*found;
}

size_t CountSilent(const Images& images, const Replies& replies) {
  return std::ranges::count_if(images, [&](const wlt::ProcessImage& image) {
    return image.running && ReplyOf(image, replies) == nullptr;
  });
}

wlt::ControlAction ActionNamed(const std::string& name) {
  if (name == "start") return wlt::ControlAction::kStart;
  if (name == "detail") return wlt::ControlAction::kDetail;
  if (name == "stop") return wlt::ControlAction::kStop;
  return name == "snapshot" ? wlt::ControlAction::kFlush : wlt::ControlAction::kStatus;
}

wlt::DetailTerms TermsOf(const ControlOptions& options) {
  if (options.action != "detail") {
    if (options.duration.empty() && options.ranks.empty()) return {};
    throw UserError("--duration and --ranks go only with detail.");
  }
  const std::optional<uint64_t> duration_ns =
      wlt::ParseDuration(options.duration.empty() ? "2s" : options.duration);
  if (!duration_ns || *duration_ns == 0 || *duration_ns > wlt::kLongestDetailNs) {
    throw UserError(
        fmt::format("--duration takes a time above 0 and up to 1h, such as 500ms or 2s, not '{}'.",
                    Printable(options.duration)));
  }
  if (!options.ranks.empty() && !wlt::ParseRankList(options.ranks)) {
    throw UserError(
        fmt::format("--ranks takes {}, not '{}'.", wlt::kRankListHint, Printable(options.ranks)));
  }
  return {*duration_ns, options.ranks};
}

Images Addressed(Images images, const wlt::DetailTerms& terms) {
  std::erase_if(images,
                [&](const wlt::ProcessImage& image) { return !terms.Includes(image.rank); });
  return images;
}

void RequireRanks(const ControlOptions& options, const Images& images) {
  std::set<uint64_t> running;
  for (const wlt::ProcessImage& image : images) {
    if (image.running && image.rank) running.insert(*image.rank);
  }
  const wlt::RankList asked = wlt::ParseRankList(options.ranks).value_or(wlt::RankList());
  for (const auto& [first, last] : asked.spans) {
    uint64_t rank = first;
    while (rank <= last && running.contains(rank)) ++rank;
    if (rank > last) continue;
    throw UserError(fmt::format(
        "no running process has rank {}. Leave out --ranks, or choose from those that `warpline "
        "control {} status` lists.",
        rank, ShellWord(options.folder)));
  }
}

// Keeps `images` up to date, since a process may end instead of answering.
Replies Ask(const ControlOptions& options, const wlt::DetailTerms& terms,
            std::chrono::nanoseconds patience, Images& images) {
  if (CountSilent(images, {}) == 0) return {};
  const auto deadline = std::chrono::steady_clock::now() + patience;
  try {
    const wlt::ControlSender sender(options.folder, ActionNamed(options.action), terms);
    while (true) {
      std::this_thread::sleep_for(std::chrono::milliseconds(50));
      images = Addressed(wlt::ListProcessImages(options.folder), terms);
      Replies replies = sender.Replies();
      if (CountSilent(images, replies) == 0 || std::chrono::steady_clock::now() > deadline) {
        return replies;
      }
    }
  } catch (const std::system_error& error) {
    throw UserError(fmt::format(
        "cannot leave a request in {}: {}. Only the trace's owner can control the job, from a host "
        "that can write to the folder.",
        ShellWord(options.folder), error.code().message()));
  }
}

void PrintStates(const Images& images, const Replies& replies) {
  Table table({{"Host", Table::Align::kLeft}, {"PID"}, {"Rank"}, {"State", Table::Align::kLeft}});
  for (const wlt::ProcessImage& image : images) {
    const wlt::ControlReply* reply = ReplyOf(image, replies);
    const char* state = image.running ? "no answer" : "ended";
    if (reply != nullptr) state = reply->recording ? "recording" : "not recording";
    table.AddRow({image.host, std::to_string(image.pid),
                  image.rank ? std::to_string(*image.rank) : "-", state});
  }
  std::fputs(table.Render(Terminal::Of(stdout)).c_str(), stdout);
}

// Says each message once, with the processes that gave it if not all did.
std::string Messages(const Images& images, const Replies& replies, bool with_window) {
  std::map<std::string, std::vector<const wlt::ProcessImage*>> senders;
  for (const wlt::ProcessImage& image : images) {
    const wlt::ControlReply* reply = ReplyOf(image, replies);
    if (reply == nullptr || reply->outcome.message.empty()) continue;
    if ((reply->outcome.start_ns != 0) == with_window) {
      senders[reply->outcome.message].push_back(&image);
    }
  }
  std::string text;
  for (const auto& [message, from] : senders) {
    if (!text.empty()) text += " ";
    if (from.size() != replies.size()) {
      const wlt::ProcessImage& first = *from.front();
      text +=
          first.rank ? fmt::format("Rank {}", *first.rank) : fmt::format("Process {}", first.pid);
      text += from.size() > 1 ? fmt::format(" and {} more: ", from.size() - 1) : ": ";
    }
    text += Printable(message);
  }
  return text;
}

// Returns false if no process had a window.
bool PrintWindow(const std::string& folder, const Replies& replies) {
  constexpr uint64_t kMillisecond = 1'000'000;
  uint64_t start_ns = UINT64_MAX;
  uint64_t end_ns = 0;
  for (const wlt::ControlReply& reply : replies) {
    if (reply.outcome.start_ns == 0) continue;
    start_ns = std::min(start_ns, reply.outcome.start_ns);
    end_ns = std::max(end_ns, reply.outcome.end_ns);
  }
  if (end_ns == 0) return false;
  const uint64_t origin_ns = std::min(start_ns, OpenTrace({folder}).origin_ns);
  const uint64_t from_ms = (start_ns - origin_ns) / kMillisecond;
  const uint64_t to_ms = (end_ns - origin_ns) / kMillisecond + 1;
  fmt::print(
      "The detail window is recorded. For a timeline: warpline view {} --from {}.{:03}s "
      "--to {}.{:03}s\n",
      ShellWord(folder), from_ms / 1000, from_ms % 1000, to_ms / 1000, to_ms % 1000);
  return true;
}

int Control(const ControlOptions& options) {
  const std::optional<uint64_t> wait_ns = wlt::ParseDuration(options.wait);
  if (!wait_ns) throw UserError(fmt::format("--wait takes {}.", wlt::kDurationHint));
  const bool snapshot = options.action == "snapshot";
  if (!snapshot && !options.output.empty()) throw UserError("-o goes only with snapshot.");
  const wlt::DetailTerms terms = TermsOf(options);
  const bool detail = options.action == "detail";
  const bool switches = detail || options.action == "start" || options.action == "stop";
  Images images = ListImages(options.folder);
  if (switches && CountSilent(images, {}) == 0) {
    throw UserError(fmt::format("the job that recorded {0} has ended. See `warpline info {0}`.",
                                ShellWord(options.folder)));
  }
  RequireRanks(options, images);

  const Replies replies =
      Ask(options, terms, std::chrono::nanoseconds(*wait_ns + terms.duration_ns), images);
  PrintStates(images, replies);
  const bool has_window = PrintWindow(options.folder, replies);
  if (const std::string warnings = Messages(images, replies, true); !warnings.empty()) {
    Say("warning: " + warnings);
  }
  if (const std::string refusals = Messages(images, replies, false); !refusals.empty()) {
    throw UserError(fmt::format(
        "{}{}. {}", detail ? "the detail window did not open" : "recording did not start",
        has_window ? " everywhere" : "", refusals));
  }
  if (const size_t silent = CountSilent(images, replies); silent > 0) {
    const std::string message = fmt::format(
        "{} did not answer within {}, and may be suspended, dead or cut off from the folder. "
        "Try a longer --wait.",
        Counted(silent, "process", "processes"), options.wait);
    if (switches) throw UserError(message);
    Say("warning: " + message);
  }
  if (options.action == "start" && !std::ranges::all_of(replies, &wlt::ControlReply::recording)) {
    throw UserError(
        fmt::format("recording has stopped for good, as at --max-size or on a full disk. `warpline "
                    "info {}` says why.",
                    ShellWord(options.folder)));
  }
  if (detail && !has_window) {
    throw UserError(fmt::format("the job ended before the window opened. See `warpline info {}`.",
                                ShellWord(options.folder)));
  }
  if (snapshot) {
    fmt::print("The snapshot is {0}. For a timeline: warpline view {0}\n",
               ShellWord(TakeSnapshot(options.folder, options.output)));
  }
  return 0;
}

}  // namespace

Command ControlCommand() {
  auto options = std::make_shared<ControlOptions>();
  return {
      .name = "control",
      .summary = "Start, stop or snapshot a running job's recording, or get detail",
      .examples =
          "warpline --profile-from-start off -o job.wlt ./app &\n"
          "warpline control job.wlt start\n"
          "warpline control job.wlt snapshot -o slow-step.wlt\n"
          "warpline control watched.wlt detail --duration 5s --ranks 0-3",
      .flags = {{.names = "TRACE",
                 .value_name = "TRACE",
                 .help = "The folder that the job records to",
                 .target = &options->folder,
                 .required = true},
                {.names = "ACTION",
                 .value_name = "ACTION",
                 .help = "snapshot copies what is recorded so far; detail traces a job in watch "
                         "mode fully for a while; status changes nothing",
                 .target = &options->action,
                 .choices = {"start", "stop", "snapshot", "detail", "status"},
                 .required = true},
                {.names = "-o,--output",
                 .value_name = "FILE",
                 .help = "The snapshot's folder, which must be new; by default NAME-snapshot-N.wlt",
                 .target = &options->output},
                {.names = "--duration",
                 .value_name = "TIME",
                 .help = "How long the detail window lasts (2s)",
                 .target = &options->duration},
                {.names = "--ranks",
                 .value_name = "LIST",
                 .help = "The ranks that get the detail window, such as 0,8-15; by default all",
                 .target = &options->ranks},
                {.names = "--wait",
                 .value_name = "TIME",
                 .help = "How long to wait for the processes to answer (10s)",
                 .target = &options->wait}},
      .run = [options] {
        options->folder = TraceNamed(options->folder);
        return Control(*options);
      }};
}

}  // namespace warpline
