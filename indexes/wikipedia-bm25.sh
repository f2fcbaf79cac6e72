#!/usr/bin/env bash
# The field's corpus, Wikipedia 2018 in 21 million passages, under embedded BM25. Needs the data extra.
# Going by a made-up corpus of its size (docs/speed.md): 45 GB of disk while building, 2 GB of memory, 40 minutes.
set -euo pipefail
out=${1:-data}

hf download PeterJinGo/wiki-18-corpus wiki-18.jsonl.gz --repo-type dataset --local-dir "$out"
# Despite its name the download is a tar archive. It is read as it is.
searchgym index build "$out/wiki-18.jsonl.gz" --out "$out/wiki18-bm25"
