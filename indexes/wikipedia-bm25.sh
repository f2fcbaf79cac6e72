#!/usr/bin/env bash
# The field's corpus, Wikipedia 2018 in 21 million passages, under Lucene BM25. Needs the pyserini and data extras.
# Estimated from 1.4 million passages, not measured: 35 GB of disk, 4 GB of memory, an hour.
set -euo pipefail
out=${1:-data}

hf download PeterJinGo/wiki-18-corpus wiki-18.jsonl.gz --repo-type dataset --local-dir "$out"
# Despite its name the download is a tar archive. It is read as it is.
searchgym index build "$out/wiki-18.jsonl.gz" --out "$out/wiki18-bm25" --backend lucene
