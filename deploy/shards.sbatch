#!/usr/bin/env bash
# job=$(sbatch --parsable deploy/shards.sbatch data.csv)
# sbatch --dependency=afterany:$job --wrap 'gpuhmm merge shard-*.nc -o run.nc'
#
# For another number of shards:   SHARDS=16 sbatch --array=1-16 deploy/shards.sbatch data.csv
# To run one of the eight again:  sbatch --array=3 deploy/shards.sbatch data.csv
#SBATCH --array=1-8
#SBATCH --gpus=1
#SBATCH --cpus-per-task=8
#SBATCH --mem=16G
#SBATCH --requeue

# Slurm warns only job steps of pre-emption, so this is one. A requeued task carries on from its checkpoint.
exec srun --cpus-per-task="$SLURM_CPUS_PER_TASK" \
    gpuhmm fit "$@" -o "shard-$SLURM_ARRAY_TASK_ID.nc" --shard "$SLURM_ARRAY_TASK_ID/${SHARDS:-8}"
