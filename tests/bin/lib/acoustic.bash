# acoustic_model: final.mdl, of one phone with two pdfs, whose outputs are its features. Also feats.
acoustic_model() {
  cat >transitions <<'END'
<TransitionModel> <Topology> <TopologyEntry> <ForPhones> 1 </ForPhones>
<State> 0 <PdfClass> 0 <Transition> 0 0.5 <Transition> 1 0.5 </State>
<State> 1 <PdfClass> 1 <Transition> 1 0.5 <Transition> 2 0.5 </State>
<State> 2 </State> </TopologyEntry> </Topology>
<Triples> 2 1 0 0 1 1 1 </Triples>
<LogProbs> [ 0 -0.7 -0.7 -0.7 -0.7 ] </LogProbs> </TransitionModel>
END
  printf '%s\n' 'input name=input dim=2' 'output name=output' | nnet-init - 0.raw
  nnet-am-init transitions 0.raw final.mdl
  printf '%s\n' 'a [ 0 -9 ; 0 -9 ; -9 0 ]' 'b [ 0 -9 ; -9 0 ]' >feats
}
