# Accuracy against the number of the source's principal components: plain (near, without fusion) and whitened (far).
#   rayfsl run --config jobs/dcs_figure_9.yaml --data-root DATA --out OUT
# The paper's backbone is its ResNet-12: give that as --backbone, with --image-size 84.
job: run
source: mini_imagenet_base
targets: [mini_imagenet_novel, mini_imagenet_val, coco_crops, flowers, plantvillage, gtsrb, eurosat, isic]
backbone: resnet18.a1_in1k
image_size: 112
strategies: [lr, near, far]
shots: 5
near: {fusion_weight: 1}
sweep:
  near.components: &counts [2, 4, 8, 16, 32, 64, 128, 256, 512, 640]
  far.components: *counts
