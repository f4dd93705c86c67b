# The SHA paper's protocol: 5 to 2,560 ways, with 600 episodes below 160 ways and 80 from there. It needs many GPUs.
#   rayfsl manyway --config jobs/sha_protocol.yaml --data-root DATA --out OUT
# Every method starts from the pretrained weights here. sha_table_2.yaml meta-trains them first, as the paper does.
job: manyway
targets: ["imagenet-mnc=imagenet-mnc:imagenet-21k"]
backbone: vit_small_patch16_224.dino
image_size: 224
methods: [simpleshot, protonet, baseline, pmf, sha-cpcc, sha-triplet]
ways: [5, 10, 20, 40, 80, 160, 320, 640, 1000, 1280, 2560]
shots: [1, 5]
queries: 15
base_classes: 1000
chunk_size: 256
finetune:
  steps: 50
  learning_rate: 1e-6
