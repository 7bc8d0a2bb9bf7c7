;; What may take the place of a value.

;; `fdemote` is arithmetic, so the sign of a NaN that it gives is open.
(def (replaces new v)
  (and (= new.ty v.ty)
       (matches_lanes (bits new) v (match v.node ((Unary op) (= op Fdemote)) (_ false)))))
