description: Model-written chat, code, maths and summarising prompts. Only a sample, not your traffic
sources:
  - starter.jsonl
