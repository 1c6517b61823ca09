#!/bin/sh
# Run the demo through a real one-node Slurm, and check that its scores equal a local run's.
# It needs root and Debian's slurm-wlm and munge, and is meant for a throw-away machine:
#     ./in-venv tests/slurm_on_loopback.sh
set -eu
root=$(cd "$(dirname "$0")/.." && pwd)
conf=/etc/slurm/slurm.conf # the executor hides SLURM_CONF from its jobs
if [ -e "$conf" ]; then
    echo "$conf exists, so this machine has a Slurm of its own. It is left alone." >&2
    exit 1
fi
scratch=$(mktemp -d)
chmod 755 "$scratch"
stop() {
    for file in "$scratch"/*.pid; do [ ! -f "$file" ] || kill "$(cat "$file")" || true; done
    rm -f "$conf"
    sleep 2
    rm -rf "$scratch"
}
trap stop EXIT

mkdir -p "$(dirname "$conf")" "$scratch/state" "$scratch/spool"
cat >"$conf" <<CONF
ClusterName=loopback
SlurmctldHost=localhost(127.0.0.1)
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
AuthInfo=socket=$scratch/munge.socket
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
SchedulerParameters=batch_sched_delay=0
StateSaveLocation=$scratch/state
SlurmdSpoolDir=$scratch/spool
SlurmctldPidFile=$scratch/slurmctld.pid
SlurmdPidFile=$scratch/slurmd.pid
SlurmctldLogFile=$scratch/slurmctld.log
SlurmdLogFile=$scratch/slurmd.log
NodeName=localhost NodeAddr=127.0.0.1 CPUs=$(nproc) RealMemory=6000
PartitionName=all Nodes=localhost Default=YES State=UP
CONF
mungekey --keyfile "$scratch/munge.key"
munged --key-file "$scratch/munge.key" --socket "$scratch/munge.socket" \
    --pid-file "$scratch/munged.pid" --log-file "$scratch/munged.log" --seed-file "$scratch/seed"
slurmctld
slurmd -N localhost

cd "$scratch"
echo "classes_per_job: 4" >settings.yaml
demo() {
    results=$1
    shift
    snakemake table1 --snakefile "$root/Snakefile" "$@" \
        --configfile settings.yaml --config data=demo results="$results"
}
demo local --cores 2
demo cluster --profile "$root/workflow/profiles/slurm" --slurm-status-command squeue \
    --slurm-init-seconds-before-status-checks 5
for experiment in paper tuned; do
    cmp "local/demo/$experiment/scores.csv" "cluster/demo/$experiment/scores.csv"
done
echo "Slurm ran $(grep -c 'job_complete.*done' slurmctld.log) jobs, and the scores are the same."
