# The SHA paper's Table 4: meta-train on Meta-Dataset's ImageNet training classes, then its episodes of ten test sets.
#   rayfsl chain --config jobs/sha_table_4.yaml --data-root DATA --out OUT
job: chain
stages:
  weights:
    job: metatrain
    config: training/protonet_fix.yaml
    data: md-imagenet@train:imagenet-1k
    validation: md-imagenet@val:imagenet-1k
  table:
    job: manyway
    config: sha_protocol.yaml
    sampler: meta-dataset
    paper: sha-4
    targets:
      - imagenet=md-imagenet:imagenet-1k
      - md-omniglot:omniglot
      - md-aircraft:aircraft
      - md-cub:cub
      - md-dtd:dtd
      - md-quickdraw:quickdraw
      - md-fungi:fungi
      - md-flower:flower
      - md-gtsrb:gtsrb
      - md-mscoco:mscoco
    methods:
      - simpleshot
      - baseline
      - {name: protonet-fix, method: simpleshot, backbone: "stage:weights"}
      - pmf=stage:weights
      - sha-cpcc=stage:weights
