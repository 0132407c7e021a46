"""Sums from SQL, Python and each export equal those of `summary --json` on the stored traces."""

import csv
import shutil
import sqlite3
import unittest
from collections import Counter

from tables_case import EXAMPLES, STRAGGLER, TRACES, TRAIN, TablesCase, need

need("pyarrow")

import pyarrow.parquet  # noqa: E402
import warpline  # noqa: E402

# The columns that give each table's counts.
COUNTS = {"kernels": None, "copies": None, "calls": "count", "ranges": None}


def summed(rows):
    """{name: (count, total)} of rows of (name, count, total)."""
    counts, totals = Counter(), Counter()
    for name, count, total in rows:
        counts[name] += count
        totals[name] += total or 0
    return {name: (counts[name], totals[name]) for name in counts}


def sums_sql(table):
    count = f"sum({COUNTS[table] or 1})"
    where = "WHERE kind = 'range'" if table == "ranges" else ""
    return f"SELECT name, {count}, sum(duration_ns) FROM {table} {where} GROUP BY name"


def sums_of_arrow(table, rows):
    wanted = [
        name for name in ("name", "kind", "count", "duration_ns") if name in rows.schema.names
    ]
    return summed(
        (row["name"], row.get("count", 1), row["duration_ns"])
        for row in rows.select(wanted).to_pylist()
        if table != "ranges" or row["kind"] == "range"
    )


class Sums(TablesCase):
    def expect_sums(self, trace, *flags, **cut):
        summary = self.json("summary", trace, *flags)
        for extension in ("sqlite", "csv", "parquet"):
            self.warpline("convert", trace, *flags, "-f", "-o", f"out.{extension}")
        database = sqlite3.connect(self.here / "out.sqlite")
        self.addCleanup(database.close)
        for table in COUNTS:
            with self.subTest(trace=trace.name, cut=flags, table=table):
                wanted = summed((it["name"], it["count"], it["total_ns"]) for it in summary[table])
                self.assertEqual(summed(self.rows(trace, *flags, sums_sql(table))), wanted)
                self.assertEqual(summed(database.execute(sums_sql(table))), wanted)
                streamed = warpline.table(trace, table, **cut).read_all()
                self.assertEqual(sums_of_arrow(table, streamed), wanted)
                stored = pyarrow.parquet.read_table(self.here / "out.parquet" / table)
                self.assertEqual(sums_of_arrow(table, stored), wanted)
        with open(self.here / "out.csv", newline="") as file:
            rows = [(it["name"], 1, int(it["duration_ns"] or 0)) for it in csv.DictReader(file)]
        self.assertEqual(summed(rows), summed(database.execute(sums_sql("kernels"))))
        self.assertEqual(len(rows), sum(kernel["count"] for kernel in summary["kernels"]))
        return len(rows)

    def test_stored_traces(self):
        traces = [TRAIN, TRACES / "v1.wlt", STRAGGLER, EXAMPLES / "stream_sum.wlt"]
        traces += [EXAMPLES / f"causes/{name}.wlt" for name in ("bad_index", "stuck_rank")]
        for archive in TRACES.glob("*.tar.gz"):
            shutil.unpack_archive(archive, self.here / archive.name)
            traces += (self.here / archive.name).iterdir()
        for trace in traces:
            self.assertGreater(self.expect_sums(trace), 0, trace)

    def test_every_example_in_sql(self):
        traces = sorted([*EXAMPLES.rglob("*.wlt"), *TRACES.glob("h200/*.wlt")])
        traces.remove(TRACES / "h200/llama_watched.wlt")  # Its summary is an estimate.
        self.assertGreater(len(traces), 30)
        every_table = " UNION ALL ".join(f"SELECT '{it}', * FROM ({sums_sql(it)})" for it in COUNTS)
        for trace in traces:
            summary = self.json("summary", trace)
            wanted = summed(
                ((table, it["name"]), it["count"], it["total_ns"])
                for table in COUNTS
                for it in summary[table]
            )
            found = summed((row[:2], *row[2:]) for row in self.rows(trace, every_table))
            self.assertEqual(found, wanted, trace)

    def test_cuts(self):
        [(start, end, count)] = self.rows(
            TRAIN,
            "SELECT CAST(median(start_ns) AS INT), CAST(percentile(start_ns, 75) AS INT), count(*)"
            " FROM kernels",
        )
        inside = self.expect_sums(
            TRAIN, "--from", f"{start}ns", "--to", f"{end}ns", start=start, end=end
        )
        # The tables' times are those that --from takes.
        overlapping = f"SELECT count(*) FROM kernels WHERE end_ns >= {start} AND start_ns <= {end}"
        self.assertEqual(self.rows(TRAIN, overlapping), [(inside,)])
        self.assertLess(0, inside, count / 3)
        self.assertGreater(self.expect_sums(STRAGGLER, "--rank", "1", rank=1), 0)
        self.assertEqual(
            self.rows(STRAGGLER, "--rank=1", "SELECT DISTINCT rank FROM calls"), [(1,)]
        )

    def test_labels(self):
        work = (
            "(SELECT {0}, duration_ns FROM kernels UNION ALL SELECT {0}, duration_ns FROM copies)"
        )
        for by, trace in {"range": STRAGGLER, "module": TRAIN, "op": TRAIN}.items():
            report = self.json("summary", trace, "--by", by)
            wanted = {it["name"]: it["gpu_ns"] for it in report["rows"] if it["gpu_ns"]}
            sql = f"SELECT {by}, sum(duration_ns) FROM {work.format(by)} GROUP BY 1"
            found = dict(self.rows(trace, sql))
            self.assertEqual(found.pop(None, 0), report["outside"]["gpu_ns"])
            self.assertEqual(found, wanted)
            self.assertTrue(wanted, by)

    def test_steps(self):
        for trace in (TRAIN, EXAMPLES / "flaws/slow_steps-flawed.wlt"):
            wanted = [
                (
                    it["name"].removesuffix(" (unfinished)"),
                    it["wall_ns"],
                    it["gpu_ns"],
                    it["kernels"],
                )
                for it in self.json("summary", trace, "--by", "step")["rows"]
            ]
            sql = """SELECT step_name, s.duration_ns, gpu_ns, count(k.name) FROM steps s
                     LEFT JOIN kernels k USING (process, step_name) GROUP BY step_name"""
            self.assertCountEqual(self.rows(trace, sql), wanted)
            self.assertGreater(len(wanted), 1)
            # The numbers are those that --steps takes.
            sql = "SELECT step, count(*), sum(duration_ns) FROM kernels {} GROUP BY step"
            chosen = self.rows(trace, sql.format("WHERE step IN (2, 3)"))
            self.assertEqual(self.rows(trace, "--steps", "2-3", sql.format("")), chosen)
            self.assertEqual(len(chosen), 2)

    def test_lines(self):
        trace = EXAMPLES / "causes/item_in_loop.wlt"
        wanted = summed(
            ((it["file"], it["line"]), it["kernels"], it["kernel_ns"])
            for it in self.json("summary", trace, "--by", "line")["rows"]
            if it["kernels"]
        )
        sql = "SELECT file, line, 1, duration_ns FROM kernels WHERE file NOT NULL"
        self.assertEqual(summed((row[:2], *row[2:]) for row in self.rows(trace, sql)), wanted)
        self.assertGreater(len(wanted), 1)

    def test_light_mode_has_its_samples_and_says_so(self):
        trace = TRACES / "light.wlt"
        kernels = self.json("summary", trace)["kernels"]
        wanted = {it["name"]: it["sampled"] for it in kernels if it["sampled"]}
        sql = "SELECT name, count(*) FROM kernels WHERE duration_ns NOT NULL GROUP BY name"
        self.assertEqual(dict(self.rows(trace, sql)), wanted)
        with self.assertWarnsRegex(warpline.WarplineWarning, "only the sampled work"):
            warpline.table(trace).read_all()


if __name__ == "__main__":
    unittest.main(warnings="ignore")
