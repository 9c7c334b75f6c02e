# Go on pretraining HuBERT by masked prediction of k-means units, with data as for wav2vec_contrastive.
model:
  encoder:
    checkpoint: facebook/hubert-base-ls960
    tuned_layers: all
  layer_pooling: ssl_ser.models.layer_pooling.JoinedLayers
  objectives:
    units:
      class_path: ssl_ser.objectives.MaskedUnits
      init_args: {units: 100, layer: null}  # MFCCs; a layer such as 6 gives the units of HuBERT's second round
    probe:  # with labels in --data.train, it judges the encoder at the end
      class_path: ssl_ser.objectives.RidgeProbe
      init_args: {optional: true}
  optimisation:
    encoder_lr: 5.0e-5
checkpoints:
  patience: null
trainer:
  max_epochs: 10
