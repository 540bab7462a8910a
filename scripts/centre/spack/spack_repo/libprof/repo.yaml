repo:
  namespace: libprof
  api: v2.2
