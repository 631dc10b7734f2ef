#!/usr/bin/env bash
# job=$(sbatch --parsable deploy/shards.sbatch data.csv)
# sbatch --dependency=afterany:$job --wrap 'gpuhmm merge shard-*.nc -o run.nc'
#SBATCH --array=1-8
#SBATCH --gpus=1
#SBATCH --cpus-per-task=8
#SBATCH --mem=16G
#SBATCH --requeue

# With exec, the signal that precedes pre-emption reaches gpuhmm. A requeued task carries on from its checkpoint.
exec gpuhmm fit "$@" -o "shard-$SLURM_ARRAY_TASK_ID.nc" --shard "$SLURM_ARRAY_TASK_ID/$SLURM_ARRAY_TASK_COUNT"
