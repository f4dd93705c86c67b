# Accuracy against shots on a hard target, frozen and fine-tuned.
#   rayfsl run --config jobs/dcs_figure_8.yaml --data-root DATA --out OUT
# The paper's backbone is its ResNet-12: give that as --backbone, with --image-size 84.
job: run
targets: [chestx]
backbone: resnet18.a1_in1k
image_size: 112
strategies: [lr, baseline, protonet, auto, finetune]
shots: [1, 5, 20, 50, 100, 200]
episodes: 100
