# The distance-difficulty plane under other backbones, and with CUB as the source. It needs GPUs.
#   rayfsl chain --config jobs/dcs_figures_5_to_7.yaml --data-root DATA --out OUT
job: chain
defaults:
  pretrain: {config: training/rfs.yaml}
  run: {config: dcs_15_targets.yaml, image_size: 84, strategies: [lr, near, far]}
stages:
  conv4: {job: pretrain, backbone: conv4}
  resnet50: {job: pretrain, backbone: resnet50}
  on-cub: {job: pretrain, data: cub}

  figure-5: {job: run, backbone: "stage:conv4"}
  figure-6: {job: run, backbone: "stage:resnet50"}
  figure-7:
    job: run
    backbone: "stage:on-cub"
    source: cub
    targets: [mini_imagenet_base, mini_imagenet_novel, mini_imagenet_val, coco_crops, dtd, mushrooms_web, flowers,
              plantvillage, gtsrb, eurosat, aircraft_edges, omniglot, isic, quickdraw, chestx]
  regions: {job: compare, runs: ["stage:figure-5", "stage:figure-6", "stage:figure-7"]}
