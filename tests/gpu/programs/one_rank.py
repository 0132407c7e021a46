"""Collectives of distinct sizes in a one-rank NCCL group, and in a group split from it."""

import json

import torch
import torch.distributed as dist

device = torch.device("cuda", 0)
dist.init_process_group("nccl", store=dist.HashStore(), rank=0, world_size=1, device_id=device)
values = torch.ones(1024, device=device)
dist.all_reduce(values)
dist.broadcast(torch.ones(100, dtype=torch.float16, device=device), src=0)
dist.all_gather_into_tensor(torch.empty(7, device=device), torch.ones(7, device=device))
dist.all_reduce(torch.ones(3, dtype=torch.int64, device=device), group=dist.new_group([0]))
total = values.sum().item()
dist.destroy_process_group()
print(json.dumps({"sum": total}))
