# The DCS paper's protocol: 15 targets against mini-ImageNet's base classes, routed by the midpoint rule.
#   rayfsl run --config jobs/dcs_15_targets.yaml --data-root DATA --out OUT
# DATA holds a tree of class folders under each name below: the small subsets of docs/results.md.
# dcs_paper_targets.yaml reads the benchmarks themselves.
job: run
source: mini_imagenet_base
targets:
  - mini_imagenet_novel
  - mini_imagenet_val
  - coco_crops
  - dtd
  - mushrooms_web
  - cub
  - flowers
  - plantvillage
  - gtsrb
  - eurosat
  - aircraft_edges
  - omniglot
  - isic
  - quickdraw
  - chestx
backbone: resnet18.a1_in1k
image_size: 112
strategies: [lr, near, far, dcs, auto, protonet, simpleshot, cim, baseline]
ways: 5
shots: [1, 5, 20]
episodes: 600
routing:
  rule: midpoint
