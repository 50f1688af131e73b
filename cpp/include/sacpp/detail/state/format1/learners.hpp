#pragma once

#include "sacpp/detail/state/format1/layout.hpp"

namespace sacpp::detail::format1 {

/// The chaos learner.
inline Layouts learner_layouts() {
  return {
      {"RootOptions",
       "theta0:matrix method:int step:?PowerStep batch:PowerGrowth bounds:Bounds stabilize:real "
       "noise:int x0:rowmatrix seed:int"},
      {"Series", "terms:[Term coefficients:matrix"},
      {"LearnerSetup", "inputs:Inputs options:RootOptions truncation:?PowerGrowth start:?Series"},
      {"Shape", "theta:int x:int controls:int w:int"},
      {"Planner", "informed:int least:int least_seen:int"},
      {"Forecast",
       "anchor:matrix deviation:matrix slope:matrix scatter:matrix is_sound:int knew:int"},
      {"Node",
       "size:int quota:int taken:int asked:int found:int depth:real margin:real waiting:reals"},
      {"Stage",
       "w:rowmatrix importance:matrix nodes:[Node size:int first:int forecast:Forecast "
       "value:matrix variance:matrix contrast:matrix slope:matrix support:matrix"},
      {"FitMemory", "terms:[Term misfit:real crowded:int"},
      {"StagedLearner",
       "source:int planner:Planner stages:[Stage memory:[FitMemory states:rowmatrix"},
      {"RunningControl", "seen:int gram:matrix cross:matrix coefficients:matrix"},
      {"Recursion",
       "solver:RobbinsMonro batch:PowerGrowth radius:real cap:real gain:matrix start:matrix "
       "sum:matrix filled:int restarts:int control:RunningControl"},
      {"ScaleModel", "series:Series low:real high:real sign:real scatter:real"},
      {"TextbookLearner",
       "recursion:?Recursion least_terms:int slopes:[ScaleModel states:rowmatrix"},
      {"LearnerMethod", "|staged:StagedLearner textbook:TextbookLearner"},
      {"ChaosLearner",
       "setup:LearnerSetup shape:Shape draws:int issued:int awaited:int method:LearnerMethod"},
  };
}

}  // namespace sacpp::detail::format1
