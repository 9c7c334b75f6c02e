# Pretrain a recurrent autoencoder of spectrograms on any audio (--data.unlabelled), for acnn_autoencoder.
model:
  encoder:
    class_path: ssl_ser.encoders.spectrogram.RecurrentAutoencoder
  layer_pooling: ssl_ser.models.layer_pooling.JoinedLayers
  trim_silence: true
  objectives:
    reconstruction:
      class_path: ssl_ser.objectives.Reconstruction
    probe:  # with labels in --data.train, it judges the vectors at the end
      class_path: ssl_ser.objectives.RidgeProbe
      init_args: {optional: true}
  optimisation: {encoder_lr: 3.0e-3, head_lr: 3.0e-3}
data:
  batch_seconds: 60
checkpoints:
  patience: null
trainer:
  max_epochs: 10
