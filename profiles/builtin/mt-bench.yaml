description: Chat questions in eight categories (first turns of MT-Bench, from the Hub)
sources:
  - dataset: HuggingFaceH4/mt_bench_prompts
    path: raw/question.jsonl
