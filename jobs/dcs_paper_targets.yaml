# The DCS paper's 15 targets, each as it is downloaded, with the paper's figures beside ours.
#   rayfsl run --config jobs/dcs_paper_targets.yaml --data-root DATA --out OUT
# DATA has a folder for each benchmark: see `rayfsl download`. The paper's backbone is a ResNet-12 trained on the source;
# this recipe uses a community ResNet-18, and dcs_tables_2_to_5.yaml trains the paper's models.
job: run
source: mini-imagenet@train:mini-imagenet
targets:
  - mini-imagenet@test:mini-imagenet
  - mini-imagenet@val:mini-imagenet
  - mscoco:mscoco
  - dtd:dtd
  - fungi:fungi
  - cub:cub
  - flower:flower
  - cropdisease:cropdisease
  - gtsrb:gtsrb
  - eurosat:eurosat
  - aircraft:aircraft
  - omniglot:omniglot
  - isic:isic
  - quickdraw:quickdraw
  - chestx:chestx
paper: dcs
backbone: resnet18.a1_in1k
image_size: 112
strategies: [lr, near, far, dcs, auto]
shots: [1, 5, 20]
routing: {rule: midpoint}
