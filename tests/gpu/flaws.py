#!/usr/bin/env python3
"""Records each example in examples/flaws, flawed and fixed, and checks what analyze finds.

Leaves the traces, one file each, in $OUT/flaws.tar.gz.
"""

import json
import os
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

BUILD = Path(os.environ["BUILD"]).resolve()
WARPLINE = BUILD / "bin/warpline"


def warpline(*arguments):
    command = [WARPLINE, *arguments]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, timeout=30).stdout


def main():
    sources = sorted(Path("examples/flaws").glob("*.cu"))
    failures = 0 if sources else 1
    archive_path = Path(os.environ["OUT"]) / "flaws.tar.gz"
    with tempfile.TemporaryDirectory() as scratch, tarfile.open(archive_path, "w:gz") as archive:
        for source in sources:
            program = next(p for p in (BUILD / "examples").rglob(source.stem) if p.is_file())
            # Run by a bare name, so that the trace holds no path of this machine.
            os.chdir(program.parent)
            for variant in ("flawed", "fixed"):
                folder = Path(scratch, "run.wlt")
                trace = Path(scratch, f"{source.stem}-{variant}.wlt")
                warpline("--quiet", "-f", "-o", folder, "./" + program.name, variant)
                warpline("convert", folder, "-o", trace)
                archive.add(trace, trace.name)
                findings = json.loads(warpline("analyze", "--json", trace))["findings"]
                shares = {finding["id"]: round(finding["share"], 2) for finding in findings}
                passed = (
                    source.stem.replace("_", "-") in shares if variant == "flawed" else not shares
                )
                failures += not passed
                print("ok    " if passed else "FAILED", trace.stem, shares, flush=True)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
