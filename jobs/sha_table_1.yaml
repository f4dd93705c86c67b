# No meta-training, ProtoNet-Fix and ProtoNet, for one backbone of the SHA paper's Table 1. It needs many GPUs.
#   rayfsl chain --config jobs/sha_table_1.yaml --data-root DATA --out OUT
# The paper trains a ProtoNet for each number of ways, and this recipe the one for 160. Its other backbones are
# vit_base_patch16_224.dino and .mae, deit_small_patch16_224.fb_in1k, deit_base_patch16_224.fb_in1k and
# resnet50.tv_in1k; DINO's ResNet-50 is a bare state dict, for `architecture: resnet50`.
job: chain
stages:
  fix: {job: metatrain, config: training/protonet_fix.yaml, backbone: &backbone vit_small_patch16_224.dino}
  many-ways: {job: metatrain, config: training/protonet_many_ways.yaml, backbone: *backbone}
  table:
    job: manyway
    config: sha_protocol.yaml
    backbone: *backbone
    paper: sha-1
    methods:
      - simpleshot
      - {name: protonet-fix, method: simpleshot, backbone: "stage:fix"}
      - {name: protonet-160, method: simpleshot, backbone: "stage:many-ways"}
