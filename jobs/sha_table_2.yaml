# The SHA paper's Table 2: SimpleShot and the baseline on pretrained weights, and the rest on meta-trained ones.
#   rayfsl chain --config jobs/sha_table_2.yaml --data-root DATA --out OUT
job: chain
stages:
  meta-trained: {job: metatrain, config: training/protonet_fix.yaml}
  many-ways: {job: metatrain, config: training/protonet_many_ways.yaml}
  table:
    job: manyway
    config: sha_protocol.yaml
    paper: sha-2
    methods:
      - simpleshot
      - baseline
      - {name: protonet-fix, method: simpleshot, backbone: "stage:meta-trained"}
      - {name: protonet-160, method: simpleshot, backbone: "stage:many-ways"}
      - pmf=stage:meta-trained
      - sha-cpcc=stage:meta-trained
      - sha-triplet=stage:meta-trained
