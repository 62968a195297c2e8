repo:
  namespace: halyard
  api: v2.0
