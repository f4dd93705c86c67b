# The distance-difficulty plane under other backbones, and with CUB as the source. It needs GPUs.
#   rayfsl chain --config jobs/dcs_figures_5_to_7.yaml --data-root DATA --out OUT
job: chain
defaults:
  pretrain: {config: training/rfs.yaml}
  run: {config: dcs_paper_targets.yaml, image_size: 84, strategies: [lr, near, far]}
stages:
  conv4: {job: pretrain, backbone: conv4}
  resnet50: {job: pretrain, backbone: resnet50}
  on-cub: {job: pretrain, data: "cub:cub"}

  figure-5: {job: run, backbone: "stage:conv4"}
  figure-6: {job: run, backbone: "stage:resnet50"}
  figure-7:
    job: run
    backbone: "stage:on-cub"
    source: cub:cub
    targets: ["mini-imagenet@train:mini-imagenet", "mini-imagenet@test:mini-imagenet", "mini-imagenet@val:mini-imagenet",
              "mscoco:mscoco", "dtd:dtd", "fungi:fungi", "flower:flower", "cropdisease:cropdisease", "gtsrb:gtsrb",
              "eurosat:eurosat", "aircraft:aircraft", "omniglot:omniglot", "isic:isic", "quickdraw:quickdraw",
              "chestx:chestx"]
  regions: {job: compare, runs: ["stage:figure-5", "stage:figure-6", "stage:figure-7"]}
