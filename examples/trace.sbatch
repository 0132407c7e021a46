#!/bin/bash
# Traces every rank of a job into one folder:   sbatch examples/trace.sbatch ./solver --steps 100
# Add the GPUs that your site wants asked for, as in --gpus-per-task=1.
#SBATCH --nodes=2
#SBATCH --ntasks=4
#SBATCH --time=30

trace=job-$SLURM_JOB_ID.wlt

# -f lets a requeued job replace its first attempt.
srun warpline -o "$trace" -f "$@"
status=$?

# If the time limit strikes first, the trace is there all the same: run this afterwards.
warpline summary "$trace" >"job-$SLURM_JOB_ID.txt"
exit $status
