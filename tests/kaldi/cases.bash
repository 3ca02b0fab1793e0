# compute PREFIX NAME [FLAG...]: prints that model's output, from nnet-* or nnet3-*.
compute() {
  local tool=compute flags=(--frame-subsampling-factor=3)
  case $2 in
    tdnnf) flags+=(--ivectors=ark:ivectors.txt) ;;
    recurrent) flags+=(--frames-per-chunk=9 --extra-left-context=6 --extra-right-context=3) ;;
    xvector) tool=xvector-compute flags=(--chunk-size=15 --min-chunk-size=8) ;;
  esac
  "$1-$tool" --use-gpu=no "${flags[@]}" "${@:3}" "$2.raw" ark:feats.txt ark,t:- 2>log
}
