#!/bin/sh
echo "assigned $1; CUDA sees $CUDA_VISIBLE_DEVICES"
if command -v nvidia-smi > /dev/null; then
    nvidia-smi --id="$1" --query-gpu=name,memory.total --format=csv >&2 || true
fi
