# Conv-4 from scratch at 48 px, and its accuracy on mini-ImageNet's novel classes: minutes on two cores.
#   rayfsl chain --config jobs/conv4_small.yaml --data-root DATA --out OUT
job: chain
stages:
  conv4: {job: pretrain, data: mini_imagenet_base, backbone: conv4, image_size: 48, epochs: 25, workers: 2}
  results: {job: run, targets: [mini_imagenet_novel], backbone: "stage:conv4", strategies: [lr, auto]}
