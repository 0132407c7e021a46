"""Thirty million graph kernels, with copy and memset nodes among them."""

from gpu_case import GpuCase, example, main


class Soak(GpuCase):
    def test_memory_stays_flat_and_every_kernel_is_timed(self):
        trace = self.trace(example("scenes"), "soak", flags="--quiet")
        resident_mib = [int(line) // 1024 for line in trace.job.stdout.split()]
        print(f"[resident MiB: {resident_mib}]", end=" ", flush=True)
        self.assert_whole(trace, 30_000_000)
        self.assertLess(resident_mib[-1] - resident_mib[1], 16)


if __name__ == "__main__":
    main()
