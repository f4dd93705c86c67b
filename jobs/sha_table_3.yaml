# The SHA paper's Table 3: meta-train on each benchmark's training classes, then 5-way episodes of its test classes.
#   rayfsl chain --config jobs/sha_table_3.yaml --data-root DATA --out OUT
job: chain
defaults:
  metatrain: {config: training/protonet_fix.yaml}
  manyway: {config: sha_protocol.yaml, ways: 5, paper: sha-3}
stages:
  cifar-weights: {job: metatrain, data: "cifar-fs@train:cifar-fs", validation: "cifar-fs@val:cifar-fs"}
  cifar-fs:
    job: manyway
    targets: ["cifar-fs@test:cifar-fs"]
    methods:
      - simpleshot
      - baseline
      - {name: protonet-fix, method: simpleshot, backbone: "stage:cifar-weights"}
      - pmf=stage:cifar-weights
      - sha-cpcc=stage:cifar-weights
  mini-weights: {job: metatrain, data: "mini-imagenet@train:mini-imagenet", validation: "mini-imagenet@val:mini-imagenet"}
  mini-imagenet:
    job: manyway
    targets: ["mini-imagenet@test:mini-imagenet"]
    methods:
      - simpleshot
      - baseline
      - {name: protonet-fix, method: simpleshot, backbone: "stage:mini-weights"}
      - pmf=stage:mini-weights
      - sha-cpcc=stage:mini-weights
