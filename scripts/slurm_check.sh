#!/usr/bin/env bash
# Starts a one-node Slurm on 127.0.0.1, checks that shards made through it join to the unsharded result,
# and stops it. Needs root, and Debian's slurmctld, slurmd, slurm-client and munge.
set -euo pipefail
for program in slurmctld slurmd sbatch munged bsde; do
    command -v "$program" >/dev/null || {
        echo "$program is missing: apt-get install slurmctld slurmd slurm-client munge, then make test-slurm" >&2
        exit 1
    }
done
tests=$(cd "$(dirname "$0")/../tests" && pwd)
work=$(mktemp -d)
daemons=()
stop() {
    [ ${#daemons[@]} -eq 0 ] || { scancel --me; kill "${daemons[@]}"; wait; } 2>/dev/null || true
    rm -rf "$work"
}
trap stop EXIT
chmod 755 "$work"
cd "$work"
mkdir state spool
(umask 077; head -c 1024 /dev/urandom >munge.key)
export SLURM_CONF=$work/slurm.conf
cat >"$SLURM_CONF" <<CONF
ClusterName=bsde
SlurmctldHost=$(hostname -s)(127.0.0.1)
SlurmctldPort=16817
SlurmdPort=16818
SlurmUser=root
AuthInfo=socket=$work/munge.socket
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
StateSaveLocation=$work/state
SlurmdSpoolDir=$work/spool
SlurmctldPidFile=$work/slurmctld.pid
SlurmdPidFile=$work/slurmd.pid
NodeName=$(hostname -s) NodeAddr=127.0.0.1 CPUs=$(nproc)
PartitionName=main Nodes=ALL Default=YES State=UP
CONF
munged --foreground --force --key-file munge.key --socket "$work/munge.socket" --pid-file munge.pid \
    --seed-file munge.seed 2>munge.log &
daemons+=($!)
sleep 1
slurmctld -D -i 2>slurmctld.log &
daemons+=($!)
slurmd -D 2>slurmd.log &
daemons+=($!)
for _ in $(seq 30); do
    [ "$(sinfo -h -o %t 2>/dev/null)" = idle ] && break
    sleep 1
done
[ "$(sinfo -h -o %t)" = idle ] || { tail ./*.log >&2; exit 1; }

check() {
    local stage=$1 file=$2
    shift 2
    timeout 600 bsde "$stage" -m hydra/launcher=submitit_slurm "$@" shards=3 shard=0,1,2 store=cluster
    bsde "$stage" "$@" shards=3 store=cluster out=joined 2>&1 | tee join.log
    [ "$(grep -c 'blocks.*reused' join.log)" = 3 ]
    bsde "$stage" "$@" store=single out=whole
    PYTHONPATH=$tests python -c "import helpers; helpers.assert_same_arrays('joined/$file', 'whole/$file')"
    echo "$stage: the shards from Slurm equal the unsharded result"
}
check simulate trajectories.h5 case=brownian case.horizon=0.5 simulate.paths=600000 simulate.compile=false
bsde run case=brownian preset=quick learn.lags=[1,5] out=trained
check generate samples.h5 model="$work/trained/model.h5" generate.paths=600000
