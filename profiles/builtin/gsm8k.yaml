description: School maths word problems (GSM8K test split, from the Hub)
sources:
  - dataset: openai/gsm8k
    path: main/test-00000-of-00001.parquet
