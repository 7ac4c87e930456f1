version: v2
modules:
  - path: proto
lint:
  use: [STANDARD]
  # These names are fixed by E2B's clients.
  ignore: [proto/paddock/e2b]
breaking:
  use: [FILE]
