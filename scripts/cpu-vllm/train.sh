#!/usr/bin/env bash
# Trains the test drafters into drafts/, on the demo's prompts. Run install.sh first.
source "$(dirname "$0")/common.sh"

layer=$base/layers/trainer
add_layer "$layer"
install "$layer" --no-deps --ignore-installed speculators==0.9.0 hs-connectors==0.9.0 datasets==5.1.0 \
  pyarrow==27.0.0 xxhash==4.1.0 multiprocess==0.70.19

# The folder appears only when it is whole, since make goes by its date.
rm -rf "$base/drafts" "$base/drafts.partial"
# Threads that spin while they wait make training several times slower on a busy machine.
OMP_WAIT_POLICY=passive "$layer/bin/python" "$here/training" "$here/../demo-prompts.jsonl" "$base/drafts.partial"
mv "$base/drafts.partial" "$base/drafts"
