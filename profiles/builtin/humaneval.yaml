description: Python functions to complete (HumanEval, from the Hub)
sources:
  - dataset: openai/openai_humaneval
    path: openai_humaneval/test-00000-of-00001.parquet
