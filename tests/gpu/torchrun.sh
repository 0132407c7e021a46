#!/usr/bin/env bash
# Two ranks of torchrun on one GPU give one trace, with warpline outside torchrun or inside.
PATH=$(realpath "$BUILD/bin"):$PATH
# shellcheck source=tests/support/checks.sh
source tests/support/checks.sh

cat >ranks.py <<'END'
import torch
import torch.distributed as dist

dist.init_process_group("gloo")
values = torch.empty(1024, device="cuda")
for _ in range(100 * (dist.get_rank() + 1)):
    values.add_(1)
torch.cuda.synchronize()
dist.barrier()
dist.destroy_process_group()
END
torchrun=(torchrun --nproc-per-node 2 --master-addr 127.0.0.1 --master-port 29517)

warpline -o outside.wlt "${torchrun[@]}" ranks.py 2>err || fail "$(cat err)"
expect_equal "warpline torchrun" "$(census outside.wlt)" "300 0,1"

"${torchrun[@]}" --no-python warpline python3 ranks.py 2>err || fail "$(cat err)"
expect_equal "torchrun warpline" "$(census ranks-torchrun-*.wlt)" "300 0,1"
expect_equal "only rank 0 prints" "$(grep -c 'For the whole job' err)" 1
warpline doctor -- python3 ranks.py
