#!/usr/bin/env bash
# Real Slurm, with two nodes on one loopback, and the fake driver.
# shellcheck source=tests/schedulers/isolated.sh
source "$(dirname "$0")/isolated.sh"
need munged slurmctld slurmd srun

start_slurm() {
  mkdir -p slurm/{state,a,b}
  (umask 077 && head -c 128 /dev/urandom >slurm/key)
  munged --foreground --force --key-file="$PWD/slurm/key" --socket="$PWD/slurm/munge" \
    --pid-file="$PWD/slurm/munge.pid" --seed-file="$PWD/slurm/seed" 2>slurm/munge.log &
  await test -S slurm/munge
  export SLURM_CONF=$PWD/slurm/slurm.conf
  cat >"$SLURM_CONF" <<END
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmUser=$(id -un)
SlurmdUser=$(id -un)
AuthInfo=socket=$PWD/slurm/munge
StateSaveLocation=$PWD/slurm/state
SlurmdSpoolDir=$PWD/slurm/%n
SlurmctldPidFile=$PWD/slurm/controller.pid
SlurmdPidFile=$PWD/slurm/%n.pid
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0
MpiDefault=none
MailProg=/bin/true
KillWait=2
NodeName=a NodeHostname=localhost NodeAddr=127.0.0.1 Port=7001 CPUs=16
NodeName=b NodeHostname=localhost NodeAddr=127.0.0.1 Port=7002 CPUs=16
PartitionName=all Nodes=a,b Default=YES
END
  echo CgroupPlugin=cgroup/v1 >slurm/cgroup.conf
  slurmctld -D 2>slurm/controller.log &
  slurmd -D -N a 2>slurm/a.log &
  slurmd -D -N b 2>slurm/b.log &
  await srun --immediate=5 -N2 true
}

submit() { sbatch --parsable -N2 "$@"; }
has_ended() { [[ -z $(squeue --noheader --jobs "$1") ]]; }
has_launched() { [[ $(grep -c launched "slurm-$1.out") == "$2" ]]; }

start_slurm

# Slurm looks at time limits twice a minute, so this job is started first and checked last.
limited=$(submit -n2 --time=1 --wrap 'srun warpline -o limited.wlt kernels 50 --sleep-ms=600000')
await has_launched "$limited" 2
scontrol update "JobId=$limited" EndTime=now+2

srun -N2 -n4 warpline -o job.wlt kernels 100 >out 2>err
expect_equal "srun puts all ranks into one trace" "$(census job.wlt)" "400 0,1,2,3"
expect_equal "only rank 0 prints" "$(grep -c 'warpline summary job.wlt' err)" 1

if srun -N2 -n4 warpline -o job.wlt kernels 1 >out 2>err; then fail "a second job was let in"; fi
expect_equal "a second job is refused" "$(census job.wlt)" "400 0,1,2,3"
srun -N2 -n6 warpline -qfo job.wlt --ranks 0,3-5 kernels 7 >out
expect_equal "-f replaces the other job, and --ranks chooses" "$(census job.wlt)" "28 0,3,4,5"

srun -N2 -n3 warpline convert job.wlt -o part.nvvp >out
expect_equal "convert is spread over tasks" "$(find . -name 'part.*.nvvp' | wc -l)" 4

job=$(submit -n4 "$repository/examples/trace.sbatch" kernels 5)
await has_ended "$job"
expect_equal "the sbatch example records" "$(census "job-$job.wlt")" "20 0,1,2,3"
expect_text "the sbatch example summarises" "$(cat "job-$job.txt")" cudaLaunchKernel

job=$(submit -n2 --wrap 'srun warpline kernels 1; srun warpline kernels 2')
await has_ended "$job"
expect_equal "each step has its own default name" "$(census "kernels-slurm-$job.1.wlt")" "4 0,1"

job=$(submit -n2 --array=1-2 --wrap 'srun warpline -o array.wlt kernels 3')
await has_ended "$job"
expect_equal "array tasks are not mixed" "$(census array.wlt)" "6 0,1"

job=$(submit -n4 --wrap 'srun warpline -o cancelled.wlt kernels 25 --sleep-ms=600000')
await has_launched "$job" 4
srun -N1 -n1 -w b warpline control cancelled.wlt stop >out
expect_equal "control reaches every rank" "$(grep -c 'not recording' out)" 4
scancel "$job"
await has_ended "$job"
expect_equal "scancel loses nothing" "$(census cancelled.wlt)" "100 0,1,2,3"

await has_ended "$limited"
expect_text "the time limit struck" "$(cat "slurm-$limited.out")" "DUE TO TIME LIMIT"
expect_equal "the time limit loses nothing" "$(census limited.wlt)" "100 0,1"
