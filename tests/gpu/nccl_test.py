"""A one-rank torch.distributed group runs unharmed, and its NCCL operations are recorded."""

import base64
import json
import re
import sys
import zlib
from pathlib import Path

from gpu_case import WARPLINE, GpuCase, main

PROGRAM = Path(__file__).resolve().parent / "programs/one_rank.py"


def collectives_in(page):
    """The kinds of NCCL operation that a timeline shows, by their size."""
    packed = re.search(r'id="contents">([^<]*)<', page.read_text())[1]
    found = {}

    def note(entry):
        if "collective" in entry:
            found[entry["collective"]["bytes"]] = entry["collective"]
        return entry

    json.loads(zlib.decompress(base64.b64decode(packed)), object_hook=note)
    return found


class Nccl(GpuCase):
    def test_operations_carry_their_size_and_communicator(self):
        trace = self.trace(sys.executable, PROGRAM, keep="nccl")
        self.assertEqual(trace.printed(), {"sum": 1024.0})
        self.assertTrue(trace.info["complete"], trace.process["missing"])
        self.assertNotIn("does not follow", trace.job.stderr)

        self.run_job(WARPLINE, "view", trace.path, "-o", "page.html")
        found = collectives_in(self.folder / "page.html")
        self.assertEqual(sorted(found), [24, 28, 200, 4096])
        self.assertEqual({(entry["rank"], entry["size"]) for entry in found.values()}, {(0, 1)})
        self.assertEqual(found[200]["peer"], 0)
        self.assertEqual(found[200]["communicator"], found[4096]["communicator"])
        self.assertNotEqual(found[24]["communicator"], found[4096]["communicator"])


if __name__ == "__main__":
    main()
