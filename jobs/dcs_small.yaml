# The DCS paper's setting in small, for two cores: ResNet-12 trained on the source at 32 px, then the 15 targets.
#   rayfsl chain --config jobs/dcs_small.yaml --data-root DATA --out OUT
job: chain
stages:
  resnet12: {job: pretrain, config: training/rfs.yaml, data: mini_imagenet_base, image_size: 32, epochs: 80, distillation_rounds: 0}
  results:
    job: run
    config: dcs_15_targets.yaml
    backbone: "stage:resnet12"
    image_size: 32
    strategies: [lr, near, far, dcs]
    finetune: {episodes: 0}
