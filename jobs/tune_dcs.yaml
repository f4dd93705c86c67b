# Search DCS's settings on five domains, and report them against the defaults on five others.
#   rayfsl tune --config jobs/tune_dcs.yaml --data-root DATA --out OUT
job: tune
source: mini_imagenet_base
validation: [mini_imagenet_val, dtd, flowers, eurosat, isic]
targets: [coco_crops, cub, plantvillage, aircraft_edges, chestx]
backbone: resnet18.a1_in1k
image_size: 112
strategy: dcs
trials: 100
episodes: 200
space:
  near.fusion_weight: {low: 0.3, high: 1}
  near.fusion_neighbours: [1, 3, 10, 30]
  near.components: {low: 16, high: 512, log: true}
  far.floor: {low: 1e-3, high: 10, log: true}
  far.exponent: {low: 0, high: 0.6}
  logistic.c: {low: 0.1, high: 30, log: true}
  routing.distance: {low: 0.2, high: 0.9}
  routing.difficulty: {low: 0.1, high: 1}
