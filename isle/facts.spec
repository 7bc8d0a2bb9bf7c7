;; What the facts claim.

(model NoWrap 0)

(def (does_not_wrap ext v)
  (let ((exact (true_value ext v.node))) (= (extend ext (width exact) (bits v)) exact)))

(def (true_value ext node)
  (match node
    ((AddOrTrap x y) (true_sum ext (bits x) (bits y) false))
    ((Binary op x y)
      (match op
        (Iadd (true_sum ext (bits x) (bits y) false))
        (Isub (true_difference ext (bits x) (bits y) false))
        (Imul (true_product ext (bits x) (bits y)))
        (Ishl (shl (extend ext 128 (bits x)) (zext 128 (count_for (bits x) y.reg))))))))
